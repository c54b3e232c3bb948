-- Each foreign key, with partitions standing for their roots.
SELECT DISTINCT ON (c.oid, p.oid, columns::text)
  cn.nspname, c.relname, c.relkind = 'p', pn.nspname, p.relname, columns, k.confdeltype IN ('c', 'n', 'd'),
  EXISTS (SELECT FROM pg_index WHERE indrelid = k.conrelid AND indkey[0] = ANY (k.conkey) AND indisvalid)
FROM pg_constraint k
JOIN pg_class c ON c.oid = coalesce(pg_partition_root(k.conrelid), k.conrelid) JOIN pg_namespace cn ON cn.oid = c.relnamespace
JOIN pg_class p ON p.oid = coalesce(pg_partition_root(k.confrelid), k.confrelid) JOIN pg_namespace pn ON pn.oid = p.relnamespace,
LATERAL (
  SELECT json_agg(json_build_array(a.attname, b.attname) ORDER BY n) AS columns
  FROM unnest(k.conkey, k.confkey) WITH ORDINALITY u(ours, theirs, n)
  JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ours
  JOIN pg_attribute b ON b.attrelid = k.confrelid AND b.attnum = theirs) pairs
WHERE k.contype = 'f' AND c.relpersistence <> 't'
ORDER BY c.oid, p.oid, columns::text, 7 DESC
