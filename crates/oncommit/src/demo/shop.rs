//! The demo's applications: a shop and its billing, which know nothing of oncommit.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::path::Path;

use jiff::civil::Date;
use rusqlite::{Connection, Result};

const BILLING: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE accounts (customer_no INTEGER PRIMARY KEY, holder TEXT, billing_address TEXT, frozen BOOLEAN DEFAULT 0)";
const INVOICE: &str = "INSERT INTO invoices
    SELECT order_id, strftime('%Y-') || order_id, date(), date('now', '+30 days'), 'EUR', round(sum(quantity * price), 2),
      round(sum(quantity * price) * 1.2, 2), 'Thank you for your order.' FROM order_lines WHERE order_id = ? GROUP BY 1";
const CUSTOMERS: RangeInclusive<u32> = 1..=500;
const DAYS: i64 = 730;

pub struct Shop {
    shop: Connection,
    billing: Connection,
    dice: fastrand::Rng,
}

/// Each category's products, with how many orders a day it has at this time of year.
fn demand(day: Date) -> [(RangeInclusive<u32>, f64); 3] {
    let winter = (TAU * f64::from(day.day_of_year() - 15) / 365.0).cos();
    let gifts =
        [(11, 1.7), (12, 2.8)].iter().find(|(month, _)| *month == day.month()).map_or(1.0, |(_, factor)| *factor);
    [(1..=3, 22.0 + 3.0 * winter), (4..=5, 13.0 + 7.0 * winter), (6..=8, 4.0 * gifts)]
}

impl Shop {
    /// With two years of orders behind it, which grow and follow the seasons. Gives their number too.
    pub fn create(folder: &Path) -> Result<(Self, i64)> {
        let (shop, billing) = (Connection::open(folder.join("shop.db"))?, Connection::open(folder.join("billing.db"))?);
        billing.execute_batch(BILLING)?;
        shop.execute_batch(concat!(include_str!("shop.sql"), "PRAGMA foreign_keys = ON; BEGIN"))?;
        let (mut shop, today, mut orders) = (Self { shop, billing, dice: fastrand::Rng::with_seed(1) }, today(), 0);
        let first = today.saturating_sub(jiff::Span::new().days(DAYS)).first_of_month();
        for (day, age) in first.series(jiff::Span::new().days(1)).take_while(|day| *day < today).zip(0..) {
            let (growth, weekend) =
                (0.8 + 0.4 * f64::from(age) / DAYS as f64, if day.weekday() as u8 > 5 { 1.3 } else { 0.9 });
            for (products, rate) in demand(day) {
                for _ in 0..(rate * growth * weekend * (0.8 + 0.4 * shop.dice.f64())).round() as u32 {
                    let at = format!("{day} {:02}:{:02}:00", shop.dice.u8(7..22), shop.dice.u8(..60));
                    orders = shop.order("shipped", Some(&at), products.clone(), 1..=3)?;
                }
            }
        }
        shop.shop.execute_batch("COMMIT").map(|()| (shop, orders))
    }

    /// One transaction: mostly a checkout or a shipment.
    pub fn trade(&mut self) -> Result<()> {
        let (oldest, customer) = ("id = (SELECT min(id) FROM orders WHERE status = 'new')", self.dice.u32(CUSTOMERS));
        match self.dice.u8(..100) {
            0..2 => self.sell_wholesale(),
            2..10 => self
                .billing
                .execute("UPDATE accounts SET frozen = NOT frozen WHERE customer_no = ?", [customer])
                .map(drop),
            10..16 => self.move_customer(customer),
            16..18 => self.shop.execute_batch("UPDATE products SET stock = stock + 400 WHERE stock < reorder_at"),
            18..55 => self.shop.execute_batch(&format!("UPDATE orders SET status = 'shipped' WHERE {oldest}")),
            _ => {
                let (products, _) = demand(today())[self.dice.choice([0, 0, 0, 1, 1, 2]).unwrap_or_default()].clone();
                self.sell(products, 1..=3).and_then(|_| self.shop.execute_batch("COMMIT"))
            }
        }
    }

    /// A large order of coffee and tea, with an invoice.
    pub fn sell_wholesale(&mut self) -> Result<()> {
        let order = self.sell(1..=5, 35..=45)?;
        self.shop.execute(INVOICE, [order]).and_then(|_| self.shop.execute_batch("COMMIT"))
    }

    /// Both applications give one customer a new address, each its own.
    pub fn disagree(&mut self) -> Result<()> {
        self.billing.execute_batch("UPDATE accounts SET billing_address = 'PO Box 9' WHERE customer_no = 7")?;
        self.move_customer(7)
    }

    fn move_customer(&mut self, id: u32) -> Result<()> {
        self.shop
            .execute("UPDATE customers SET address = ? || ' New Road' WHERE id = ?", (self.dice.u8(1..100), id))
            .map(drop)
    }

    /// Leaves its transaction open.
    fn sell(&mut self, products: RangeInclusive<u32>, quantities: RangeInclusive<u32>) -> Result<i64> {
        self.shop.execute_batch("BEGIN IMMEDIATE")?;
        let order = self.order("new", None, products, quantities)?;
        let take = "UPDATE products SET stock = max(0, stock - quantity) FROM order_lines WHERE product_id = id AND order_id = ?";
        self.shop.execute(take, [order]).map(|_| order)
    }

    /// One of more than a few items has a line for every product.
    fn order(
        &mut self,
        status: &str,
        at: Option<&str>,
        products: RangeInclusive<u32>,
        quantities: RangeInclusive<u32>,
    ) -> Result<i64> {
        let mut order = self.shop.prepare_cached("INSERT INTO orders VALUES (NULL, ?, ?, coalesce(?, datetime()))")?;
        let id = order.insert((self.dice.u32(CUSTOMERS), status, at))?;
        let lines = if *quantities.start() > 3 { products.clone().count() } else { self.dice.usize(1..=2) };
        for product in self.dice.choose_multiple(products, lines) {
            let line = "INSERT INTO order_lines SELECT ?, id, ?, price FROM products WHERE id = ?";
            self.shop.prepare_cached(line)?.execute((id, self.dice.u32(quantities.clone()), product))?;
        }
        Ok(id)
    }
}

fn today() -> Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}
