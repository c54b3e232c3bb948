-- Name, whether the application's writes pass through it, how to drop it, fingerprint and incarnation.
SELECT c.relname::text, false, format('DROP TABLE IF EXISTS oncommit.%I', c.relname), '', c.relfilenode::text
FROM pg_class c
WHERE c.relnamespace = to_regnamespace('oncommit') AND c.relkind = 'r' AND c.relname LIKE 'oncommit\_%'
UNION ALL
SELECT p.proname, true, format('DROP FUNCTION IF EXISTS oncommit.%I() CASCADE', p.proname),
  concat(p.prosrc, t.states), concat(p.xmin, ' ', t.versions)
FROM pg_proc p LEFT JOIN (
  -- A partition's copy of a trigger adds a state only while it is not enabled.
  SELECT tgfoid, string_agg(state, '' ORDER BY state) FILTER (WHERE tgparentid = 0 OR tgenabled <> 'A') AS states,
    string_agg(xmin::text, ' ' ORDER BY oid) AS versions
  FROM pg_trigger, concat(' ', right(tgname, 1), tgenabled, CASE tgparentid WHEN 0 THEN tgrelid END) state
  GROUP BY tgfoid
) t ON t.tgfoid = p.oid
WHERE p.pronamespace = to_regnamespace('oncommit') AND p.proname LIKE 'oncommit\_%'
UNION ALL
SELECT p.pubname, false, format('DROP PUBLICATION IF EXISTS %I', p.pubname),
  (p.pubinsert AND p.pubupdate AND p.pubdelete AND p.pubviaroot)::text, p.xmin::text
FROM pg_publication p WHERE p.pubname LIKE 'oncommit\_%\_pub'
UNION ALL
SELECT p.pubname || r.prrelid, true, format('ALTER PUBLICATION %I DROP TABLE ONLY %s', p.pubname, r.prrelid::regclass),
  concat(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs'), r.oid::text
FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid WHERE p.pubname LIKE 'oncommit\_%\_pub'
UNION ALL
SELECT s.slot_name, false, format('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = %L', s.slot_name),
  CASE WHEN s.wal_status = 'lost' THEN 'lost' ELSE '' END, ''
FROM pg_replication_slots s WHERE s.slot_name LIKE 'oncommit\_%' AND s.database = current_database() AND NOT s.temporary
