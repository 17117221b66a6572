import { useEffect, useState } from 'preact/hooks';
import { failureOf, type Failure } from '../shared/base/errors.js';
import { ask, type QueryInput, type QueryName, type Reply } from './api.js';

/** With both set, the data is from before the failure. With neither, it is on its way. */
export interface Query<Data> {
  readonly data?: Data;
  readonly failure?: Failure;
}

const RETRY_MS = 5000;
const REFRESH = 'sailfan:refresh';

/** Makes every query on the page fetch its data again. */
export function refresh(): void {
  dispatchEvent(new Event(REFRESH));
}

/**
 * Asks the server, and again after each `refreshMs` for as long as that gives a time and the tab is seen. It
 * also asks again when `news` changes.
 */
export function useQuery<Name extends QueryName>(
  name: Name,
  input: QueryInput<Name>,
  refreshMs?: (data: Reply<Name>) => number | undefined,
  news?: string | number,
): Query<Reply<Name>> {
  const key = JSON.stringify([name, input]);
  const [state, setState] = useState<Query<Reply<Name>> & { key?: string }>({});

  useEffect(() => {
    let asking = new AbortController();
    let timer: number | undefined;
    let data = state.key === key ? state.data : undefined;
    const cancel = () => {
      asking.abort();
      clearTimeout(timer);
    };

    async function load() {
      cancel();
      const { signal } = (asking = new AbortController());
      let failure: Failure | undefined;
      try {
        data = await ask(name, input, signal);
      } catch (error) {
        failure = failureOf(error);
      }
      if (signal.aborted) return;
      setState({ key, data, failure });
      const waitMs = data === undefined ? undefined : failure ? RETRY_MS : refreshMs?.(data);
      if (waitMs !== undefined) timer = window.setTimeout(loadOnceSeen, waitMs);
    }

    function loadOnceSeen() {
      if (!document.hidden) return void load();
      document.addEventListener('visibilitychange', loadOnceSeen, { once: true, signal: asking.signal });
    }

    void load();
    addEventListener(REFRESH, loadOnceSeen);
    return () => {
      cancel();
      removeEventListener(REFRESH, loadOnceSeen);
    };
  }, [key, news]);

  return state.key === key ? state : {};
}
