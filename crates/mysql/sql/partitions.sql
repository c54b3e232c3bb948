-- Only these kinds of partition can be dropped.
SELECT DISTINCT table_name, partition_name, partition_method, partition_expression, partition_description, partition_ordinal_position
FROM information_schema.partitions
WHERE table_schema = DATABASE() AND (partition_method LIKE 'RANGE%' OR partition_method LIKE 'LIST%')
ORDER BY partition_ordinal_position
