-- A small shop with a year of orders, one every three hours.
PRAGMA journal_mode = WAL;
CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT NOT NULL, country TEXT, password_hash TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, status TEXT, placed_at DATETIME, address TEXT);
CREATE TABLE order_lines (order_id INTEGER REFERENCES orders, line INTEGER, item TEXT, amount DECIMAL(8,2), PRIMARY KEY (order_id, line));
-- No foreign key says that these belong to orders.
CREATE TABLE order_notes (id INTEGER PRIMARY KEY, order_id INTEGER, note TEXT);
CREATE INDEX notes_by_order ON order_notes (order_id);

CREATE TEMPORARY TABLE numbers AS
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2920) SELECT n FROM numbers;
INSERT INTO customers
SELECT n, 'customer' || n || '@example.com', substr('DEFRGB', n % 3 * 2 + 1, 2), hex(randomblob(16)) FROM numbers WHERE n <= 100;
INSERT INTO orders
SELECT n, n % 100 + 1, iif(n % 50 = 0, 'disputed', 'shipped'), datetime('now', (3 * n - 8760) || ' hours'), n || ' High Street' FROM numbers;
INSERT INTO order_lines SELECT n, 1, 'coffee', 14.5 FROM numbers UNION ALL SELECT n, 2, 'tea', 8.75 FROM numbers WHERE n % 2 = 0;
INSERT INTO order_notes SELECT n, n, 'leave at the door' FROM numbers WHERE n % 10 = 0;
