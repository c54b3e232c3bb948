SELECT table_name, column_name, column_type, character_set_name, is_nullable = 'YES', privileges
FROM information_schema.columns
WHERE table_schema = DATABASE()
ORDER BY ordinal_position
