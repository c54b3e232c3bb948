-- TRUNCATE and a rebuild give a table a new id. Names are spelt as for the file system.
SELECT CONVERT(CAST(substring_index(substring_index(name, '/', -1), '#', 1) AS binary) USING filename), table_id, n_cols
FROM information_schema.innodb_sys_tables
WHERE CAST(substring_index(name, '/', 1) AS binary) = CAST(CONVERT(DATABASE() USING filename) AS binary)
ORDER BY table_id
