-- The best unique index of each table that no NULL can get into.
SELECT DISTINCT ON (i.indrelid)
  i.indrelid, array_to_string(k.numbers, ' '), i.indimmediate, i.indisprimary, i.indisreplident
FROM pg_index i, LATERAL (SELECT (i.indkey::smallint[])[0:i.indnkeyatts - 1] AS numbers) k
WHERE i.indrelid >= 16384 AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
  AND i.indnkeyatts = (
    SELECT count(*) FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = ANY (k.numbers) AND attnotnull)
ORDER BY i.indrelid, i.indisprimary DESC, i.indisreplident DESC, i.indexrelid
