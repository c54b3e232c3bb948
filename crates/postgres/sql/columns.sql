-- Each column with the type that is left once domains and arrays are peeled off.
WITH RECURSIVE peeled (relation, number, name, declared, type, modifier, depth, step) AS (
  SELECT a.attrelid, a.attnum, a.attname, a.atttypid, a.atttypid, a.atttypmod, 0, 0
  FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
  WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p') AND NOT c.relispartition AND a.attnum > 0 AND NOT a.attisdropped
  UNION ALL
  SELECT p.relation, p.number, p.name, p.declared,
    CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
    CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE p.modifier END,
    p.depth + (t.typtype <> 'd')::int, p.step + 1
  FROM peeled p JOIN pg_type t ON t.oid = p.type
  WHERE t.typtype = 'd' OR t.typsend = 'array_send'::regproc
), types AS MATERIALIZED (
  SELECT t.oid,
    (SELECT proname FROM pg_proc WHERE oid = t.typsend)
      IN ('textsend', 'varcharsend', 'bpcharsend', 'namesend', 'enum_send', 'citextsend') AS is_text,
    (SELECT min(oprnamespace::regnamespace::text) FROM pg_operator
      WHERE oprname = '=' AND oprleft = t.oid AND oprright = t.oid) AS equality,
    -- Renaming a label, or altering a composite type, respells values.
    concat((SELECT md5(string_agg(enumlabel, ',' ORDER BY oid)) FROM pg_enum WHERE enumtypid = t.oid),
      (SELECT string_agg(attnum::text, ',' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = t.typrelid AND NOT attisdropped)) AS spelling
  FROM pg_type t WHERE t.oid IN (SELECT type FROM peeled)
)
SELECT DISTINCT ON (p.relation, p.number)
  p.relation, p.number, p.name, p.declared, format_type(p.type, p.modifier), p.depth, t.is_text, t.equality, t.spelling,
  a.attgenerated <> ''
FROM peeled p JOIN types t ON t.oid = p.type JOIN pg_attribute a ON (a.attrelid, a.attnum) = (p.relation, p.number)
ORDER BY p.relation, p.number, p.step DESC
