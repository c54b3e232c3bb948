PRAGMA journal_mode = WAL;
CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE, country TEXT, password_hash TEXT);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT, price DECIMAL(8,2), stock INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, status TEXT, placed_at DATETIME);
CREATE TABLE order_lines (
  order_id INTEGER REFERENCES orders ON DELETE CASCADE,
  product_id INTEGER REFERENCES products,
  quantity INTEGER,
  price DECIMAL(8,2),
  PRIMARY KEY (order_id, product_id)
);
INSERT INTO products (name, category, price, stock) VALUES
  ('Espresso beans', 'coffee', 14.50, 90000), ('Filter blend', 'coffee', 11.00, 90000),
  ('Decaf', 'coffee', 12.25, 90000), ('Sencha', 'tea', 8.75, 90000), ('Assam', 'tea', 6.40, 90000),
  ('Hand grinder', 'gear', 49.00, 90000), ('Kettle', 'gear', 62.90, 90000), ('Paper filters', 'gear', 4.20, 90000);
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 500)
INSERT INTO customers
SELECT n, 'customer' || n || '@example.com', substr('DEFRGBNLSE', n % 5 * 2 + 1, 2), hex(randomblob(16)) FROM numbers;
