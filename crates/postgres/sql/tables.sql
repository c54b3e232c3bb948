-- Every table that can be loaded, and with it the partitions below it, each under its root.
WITH RECURSIVE tree (root, oid) AS (
  SELECT c.oid, c.oid
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
    AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'oncommit') AND c.relname NOT LIKE '\_oncommit\_%'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
  UNION ALL
  SELECT t.root, c.oid
  FROM tree t JOIN pg_inherits i ON i.inhparent = t.oid JOIN pg_class c ON c.oid = i.inhrelid
  WHERE c.relispartition AND NOT i.inhdetachpending
)
SELECT t.root, c.oid, n.nspname, c.relname, c.relkind,
  -- A crash empties an unlogged table, and resets the statistics.
  concat(c.relfilenode, CASE c.relpersistence WHEN 'u' THEN pg_stat_get_bgwriter_stat_reset_time() END),
  greatest(c.reltuples, 0)::bigint,
  has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
  row_security_active(c.oid),
  CASE WHEN NOT pg_has_role(c.relowner, 'USAGE') THEN pg_get_userbyid(c.relowner) END,
  -- Whether a write can reach it without a statement that names it.
  c.relkind = 'p' OR c.oid IN (SELECT inhrelid FROM pg_inherits UNION ALL SELECT inhparent FROM pg_inherits
    UNION ALL SELECT srrelid FROM pg_subscription_rel),
  CASE c.relpersistence WHEN 'p' THEN c.relreplident END,
  CASE WHEN c.relispartition AND c.relkind <> 'p' THEN coalesce(pg_get_partition_constraintdef(c.oid), 'true') END,
  CASE c.relkind WHEN 'p' THEN (
    SELECT json_agg(a.attname) FROM pg_depend d JOIN pg_attribute a ON a.attrelid = d.objid AND a.attnum = d.objsubid
    WHERE d.classid = c.tableoid AND d.objid = c.oid AND d.refobjid = c.oid AND d.deptype = 'i') END
FROM tree t JOIN pg_class c ON c.oid = t.oid JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY t.root, c.oid <> t.root, c.oid
