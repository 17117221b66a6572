// The source's rows. Order 3 is always the same, in a fixture and in a test.

export const ORDER_COLUMNS = '(id int PRIMARY KEY, email text, total numeric(10,2), placed date)';

/** Ten orders are placed a day, from 1 June 2025. */
export function order(id: number) {
  const placed = `2025-06-0${Math.ceil(id / 10)}`;
  return { id, email: `buyer${id}@example.com`, total: `${id}.50`, placed };
}

export function orders(first: number, last: number) {
  return Array.from({ length: last - first + 1 }, (_, index) => order(first + index));
}

export function insertOrders(first: number, last: number): string {
  const rows = JSON.stringify(orders(first, last));
  return `INSERT INTO orders SELECT * FROM json_populate_recordset(NULL::orders, '${rows}')`;
}

export function orderLines(first: number, last: number): string[] {
  return orders(first, last).map((row) => JSON.stringify(row));
}
