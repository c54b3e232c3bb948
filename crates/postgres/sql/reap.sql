-- Ends the sessions by which a silent oncommit holds something. Running this shows that we are not silent.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE usename = current_user
  AND application_name IN (
    SELECT application_name FROM pg_stat_activity WHERE application_name ~ ' oncommit/[0-9a-f]{8}$'
    GROUP BY 1 HAVING max(query_start) < now() - interval 'LEASE')
  AND (state LIKE 'idle in %' OR state = 'active' AND wait_event_type = 'Client'
    OR state = 'idle' AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'))
