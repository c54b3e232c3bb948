-- Our sessions that no living process vouches for.
SELECT s.id FROM information_schema.processlist s
LEFT JOIN information_schema.processlist v ON v.id = is_used_lock(concat('oncommit vouches for ', s.id))
WHERE s.id = is_used_lock(concat('oncommit session ', s.id)) AND s.command IN ('Sleep', 'Query')
  AND s.user = substring_index(user(), '@', 1) AND s.time >= LEASE AND coalesce(v.time, LEASE) >= LEASE
