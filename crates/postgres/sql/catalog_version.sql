-- Any DDL writes a catalog row, which changes its xmin. Temporary tables are left out.
WITH class AS (SELECT oid, xmin, relkind FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't')
SELECT concat_ws(' ', count(*), sum(xmin::text::bigint), (
  SELECT string_agg(concat(slot_name, wal_status = 'lost'), ' ' ORDER BY slot_name) FROM pg_replication_slots
  WHERE slot_name LIKE 'oncommit\_%' AND database = current_database() AND NOT temporary))
FROM (
  SELECT xmin FROM class
  UNION ALL SELECT xmin FROM pg_attribute
    WHERE attrelid >= 16384 AND attnum > 0 AND attrelid IN (SELECT oid FROM class WHERE relkind IN ('r', 'p', 'c'))
  UNION ALL SELECT xmin FROM pg_namespace WHERE nspname NOT LIKE 'pg\_%'
  UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
  UNION ALL SELECT xmin FROM pg_index WHERE indrelid >= 16384 AND indrelid IN (SELECT oid FROM class)
  UNION ALL SELECT xmin FROM pg_trigger WHERE NOT tgisinternal OR tgparentid <> 0
  UNION ALL SELECT xmin FROM pg_constraint WHERE contype = 'f'
  UNION ALL SELECT xmin FROM pg_rewrite WHERE ev_type = '4'
  UNION ALL SELECT xmin FROM pg_enum
  UNION ALL SELECT xmin FROM pg_inherits
  UNION ALL SELECT xmin FROM pg_publication
  UNION ALL SELECT xmin FROM pg_publication_rel
  UNION ALL SELECT xmin FROM pg_subscription_rel
  UNION ALL SELECT xmin FROM pg_auth_members
) written
