SELECT trigger_name, event_object_table, action_statement, definer, created
FROM information_schema.triggers
WHERE trigger_schema = DATABASE() AND event_object_schema = DATABASE() AND left(trigger_name, 10) = '_oncommit_'
ORDER BY trigger_name
