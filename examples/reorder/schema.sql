PRAGMA journal_mode = WAL;
CREATE TABLE suppliers (id INTEGER PRIMARY KEY, name TEXT, lead_days INTEGER);
CREATE TABLE parts (
  id INTEGER PRIMARY KEY, partnumber TEXT, description TEXT, onhand INTEGER, rop INTEGER, cost DECIMAL(8,2),
  supplier_id INTEGER REFERENCES suppliers
);
INSERT INTO suppliers VALUES (1, 'Example Fasteners', 5);
INSERT INTO parts VALUES (1, 'HB-8', 'Hex bolt, M8', 120, 100, 0.4, 1), (2, 'WA-8', 'Washer, M8', 20, 100, 0.05, 1);
