import { spawnSync } from 'node:child_process';
import { describe, expect, it } from 'vitest';
import { useAws } from './aws.js';
import { launchBrowser } from './browser.js';
import { createDatabase, startServer } from './databases.js';
import { python } from './readers.js';

describe('a *.test.ts file', () => {
  it.each([
    ['a shared server', () => createDatabase('mariadb')],
    ['a private server', () => startServer('postgres')],
    ['the AWS stand-in', useAws],
    ['pyarrow', () => python('pass')],
    ['a browser', launchBrowser],
  ])('is refused %s, and told where the test belongs', async (_name, ask) => {
    await expect(ask()).rejects.toThrow(/may need only Node.*\*\.servers\.ts/);
  });

  it('finds no program by its name', () => {
    expect(spawnSync('ls').error).toBeDefined();
  });
});
