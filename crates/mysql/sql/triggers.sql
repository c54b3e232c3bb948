SELECT trigger_name, event_object_table, action_statement, definer, created, event_manipulation
FROM information_schema.triggers
WHERE trigger_schema = DATABASE() AND event_object_schema = DATABASE()
ORDER BY trigger_name
