//! The demo's application: a shop that knows nothing of oncommit.

use std::path::Path;

use rusqlite::{Connection, Result};

pub struct Shop {
    database: Connection,
    dice: fastrand::Rng,
}

impl Shop {
    /// With ninety days of orders behind it.
    pub fn create(path: &Path, orders: u32) -> Result<Self> {
        let mut shop = Self { database: Connection::open(path)?, dice: fastrand::Rng::with_seed(1) };
        shop.database.execute_batch(include_str!("shop.sql"))?;
        shop.database.execute_batch("PRAGMA foreign_keys = ON; BEGIN")?;
        (0..orders).rev().try_for_each(|age| shop.order("shipped", 90.0 * f64::from(age) / f64::from(orders)))?;
        shop.database.execute_batch("COMMIT")?;
        Ok(shop)
    }

    /// One transaction: mostly a checkout, sometimes a shipment or a cancellation.
    pub fn trade(&mut self) -> Result<()> {
        self.database.execute_batch("BEGIN IMMEDIATE")?;
        let oldest = "id = (SELECT min(id) FROM orders WHERE status = 'new')";
        match self.dice.u8(..10) {
            0 => self.database.execute_batch(&format!("DELETE FROM orders WHERE {oldest}"))?,
            1..4 => self.database.execute_batch(&format!("UPDATE orders SET status = 'shipped' WHERE {oldest}"))?,
            _ => self.order("new", 0.0)?,
        }
        self.database.execute_batch("COMMIT")
    }

    fn order(&mut self, status: &str, days_ago: f64) -> Result<()> {
        let mut order =
            self.database.prepare_cached("INSERT INTO orders VALUES (NULL, ?, ?, datetime(julianday() - ?))")?;
        let id = order.insert((self.dice.u32(1..=500), status, days_ago))?;
        let lines = self.dice.usize(1..=3);
        for product in self.dice.choose_multiple(1..=8, lines) {
            let quantity = self.dice.u32(1..=3);
            let line = "INSERT INTO order_lines SELECT ?, id, ?, price FROM products WHERE id = ?";
            self.database.prepare_cached(line)?.execute((id, quantity, product))?;
            self.database
                .prepare_cached("UPDATE products SET stock = stock - ? WHERE id = ?")?
                .execute((quantity, product))?;
        }
        Ok(())
    }
}
