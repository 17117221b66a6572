import type { ComponentChildren, VNode } from 'preact';
import { type Query, refresh } from '../use-query.js';
import { Card } from './page.js';
import { Notice } from './status.js';
import { Message } from './values.js';

/** Draws a query's data, or its loading or its failure. */
export function Loaded<Data>({
  query,
  children,
}: {
  query: Query<Data>;
  children: (data: Data) => ComponentChildren;
}): VNode {
  const { data, failure } = query;
  if (data === undefined && !failure) {
    return (
      <div class="card skeleton" role="status" aria-label="Loading">
        {Array.from({ length: 6 }, () => (
          <div />
        ))}
      </div>
    );
  }
  return (
    <>
      {failure && (
        <Notice
          tone={data === undefined ? 'bad' : 'warn'}
          title={data === undefined ? 'This could not be shown' : 'What is shown may be out of date'}
        >
          <Message text={failure.message} />
          <button onClick={refresh}>Try again</button>
        </Notice>
      )}
      {data !== undefined && children(data)}
    </>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p class="muted">{children}</p>}
    </div>
  );
}

export function EmptyCard(props: Parameters<typeof Empty>[0]): VNode {
  return (
    <Card>
      <Empty {...props} />
    </Card>
  );
}
