-- Moves the columns `names` to the end of `target`, unless something that a user made depends on them.
DECLARE name text;
BEGIN
  IF (SELECT relnatts < 1000 FROM pg_class WHERE oid = target) AND NOT EXISTS (
    SELECT FROM pg_attribute a LEFT JOIN pg_depend d ON d.refobjid = a.attrelid AND d.refobjsubid = a.attnum
    WHERE a.attrelid = target AND a.attname = ANY (names) AND (d.objid IS NOT NULL OR a.attacl IS NOT NULL))
  THEN
    FOREACH name IN ARRAY names LOOP
      EXECUTE format('ALTER TABLE %1$s RENAME %2$I TO %3$I; ALTER TABLE %1$s ADD %2$I timestamptz', target, name, '_oncommit' || name);
    END LOOP;
    EXECUTE (SELECT format('ALTER TABLE %s %s', target, string_agg(format('ALTER %I TYPE timestamptz USING %I', n, '_oncommit' || n), ', '))
      FROM unnest(names) n);
    EXECUTE (SELECT format('ALTER TABLE %s %s', target, string_agg(format('DROP %I', '_oncommit' || n), ', ')) FROM unnest(names) n);
  END IF;
END
