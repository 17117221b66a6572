export function quoteName(name: string): string {
  return `\`${name.replaceAll('`', '``')}\``;
}

/** A literal that means the same with and without NO_BACKSLASH_ESCAPES. */
export function quoteText(text: string): string {
  return text.includes('\\') || text.includes('\0')
    ? `_utf8mb4 X'${Buffer.from(text).toString('hex')}'`
    : `'${text.replaceAll("'", "''")}'`;
}
