import { DIALECTS, type BenchEngine } from '../bench/lineitem.js';

const CUSTOMERS = 2000;
const ORDERS = 100_000;

/** Dates that each server accepts and that no calendar has. */
const BAD_DATES: Record<BenchEngine, readonly string[]> = {
  mariadb: ['2025-05-00', '2025-00-17', '2025-11-00'],
  postgres: ['infinity', 'infinity', '-infinity'],
};

/** Both set the column at every insert and update. PostgreSQL needs a trigger for that. */
const STAMP: Record<BenchEngine, { readonly column: string; readonly trigger: readonly string[] }> = {
  mariadb: { column: 'TIMESTAMP(6) NOT NULL DEFAULT NOW(6) ON UPDATE NOW(6)', trigger: [] },
  postgres: {
    column: 'TIMESTAMPTZ NOT NULL DEFAULT now()',
    trigger: [
      `CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.updated_at = now(); RETURN NEW; END'`,
      'CREATE TRIGGER stamp BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION stamp()',
    ],
  },
};

/** What happens in the shop between the two runs. */
export const CHANGES = [
  `UPDATE orders SET status = 'refunded' WHERE id = ${ORDERS - 2}`,
  `DELETE FROM orders WHERE id = ${ORDERS - 1}`,
  `INSERT INTO orders (id, customer_id, status, total, ordered_on) VALUES (${ORDERS + 1}, 7, 'paid', 42.50, '2026-01-01')`,
];
/** The orders that those changes touch, and their neighbours. */
export const CHANGED_ORDERS = `id >= ${ORDERS - 3}`;

/** The statements that create a small shop, in which a few orders have a bad date. */
export function shopSql(engine: BenchEngine): string[] {
  const dialect = DIALECTS[engine];
  const country = dialect.pick(
    '1 + seq % 7',
    `'India', 'Brazil', 'India', 'Norway', 'Brazil', 'India', 'Türkiye'`,
  );
  const status = dialect.pick('1 + seq % 3', `'paid', 'shipped', 'delivered'`);
  return [
    `CREATE TABLE customers (id INT PRIMARY KEY, email VARCHAR(80) NOT NULL, country VARCHAR(20) NOT NULL)`,
    `CREATE TABLE orders (id BIGINT PRIMARY KEY, customer_id INT NOT NULL, status VARCHAR(10) NOT NULL,
      total DECIMAL(10,2) NOT NULL, ordered_on DATE NOT NULL, updated_at ${STAMP[engine].column})`,
    `INSERT INTO customers SELECT seq, CONCAT('customer', seq, '@example.com'), ${country}
      FROM ${dialect.series(1, CUSTOMERS)}`,
    `INSERT INTO orders SELECT seq, 1 + seq * 7919 % ${CUSTOMERS}, ${status}, 5 + 0.01 * (seq * 613 % 20011),
      ${dialect.addDays(`DATE '2025-01-01'`, 'seq % 365')}, ${dialect.addDays(`DATE '2025-01-02'`, 'seq % 365')}
      FROM ${dialect.series(1, ORDERS)}`,
    ...BAD_DATES[engine].map(
      (date, index) =>
        `UPDATE orders SET ordered_on = '${date}', updated_at = updated_at WHERE id = ${1001 * (index + 1)}`,
    ),
    ...STAMP[engine].trigger,
    `ANALYZE ${engine === 'mariadb' ? 'TABLE ' : ''}customers, orders`,
  ];
}
