-- The application's triggers and rules, and whether each fires on an insert and on a delete.
SELECT DISTINCT n.nspname, c.relname, name, on_insert, on_delete
FROM (
  SELECT tgrelid, tgname, tgtype & 4 > 0, tgtype & 8 > 0 FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
  WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') AND p.pronamespace IS DISTINCT FROM to_regnamespace('oncommit')
  UNION ALL
  SELECT ev_class, rulename, false, true FROM pg_rewrite WHERE ev_type = '4' AND ev_enabled IN ('O', 'A')
) fired (relation, name, on_insert, on_delete)
JOIN pg_class c ON c.oid = coalesce(pg_partition_root(relation), relation) JOIN pg_namespace n ON n.oid = c.relnamespace
