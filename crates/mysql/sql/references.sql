-- Each column of each foreign key that refers to this database. A rule that is not shown may cascade.
SELECT k.table_schema, k.table_name, k.constraint_name, k.referenced_table_name, k.column_name, k.referenced_column_name,
  (k.table_schema, k.table_name, k.constraint_name) NOT IN (
    SELECT constraint_schema, table_name, constraint_name FROM information_schema.referential_constraints
    WHERE delete_rule IN ('RESTRICT', 'NO ACTION'))
FROM information_schema.key_column_usage k
WHERE CAST(k.referenced_table_schema AS binary) = CAST(DATABASE() AS binary)
ORDER BY CAST(k.table_schema AS binary), k.constraint_name, k.ordinal_position
