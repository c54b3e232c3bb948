SELECT table_name, index_name, column_name
FROM information_schema.statistics
WHERE table_schema = DATABASE() AND non_unique = 0
ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index
