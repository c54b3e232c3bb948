-- TRUNCATE and a rebuild give a table a new id, and an instant ALTER changes the columns after it.
SELECT substring_index(substring(name, char_length(DATABASE()) + 2), '#p#', 1), t.*
FROM information_schema.innodb_tables t
WHERE CAST(left(name, char_length(DATABASE()) + 1) AS binary) = CAST(concat(DATABASE(), '/') AS binary)
ORDER BY table_id
