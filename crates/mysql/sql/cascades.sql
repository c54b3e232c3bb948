-- Each column of each foreign key that may change its own rows. A user who may only read is not
-- shown the rules, and then any of them may.
SELECT k.table_name, k.constraint_name, k.referenced_table_schema, k.referenced_table_name, k.column_name, k.referenced_column_name
FROM information_schema.key_column_usage k
WHERE k.table_schema = DATABASE() AND k.referenced_table_name IS NOT NULL AND (k.table_name, k.constraint_name) NOT IN (
  SELECT table_name, constraint_name FROM information_schema.referential_constraints
  WHERE constraint_schema = DATABASE() AND update_rule IN ('RESTRICT', 'NO ACTION') AND delete_rule IN ('RESTRICT', 'NO ACTION'))
ORDER BY k.constraint_name, k.ordinal_position
