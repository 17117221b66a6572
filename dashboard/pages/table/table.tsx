import type { VNode } from 'preact';
import { counted, formatBytes, formatCount } from '../../../shared/base/wording.js';
import type { TableView } from '../../../shared/operations/overview/tables.js';
import { addressOf } from '../../addresses.js';
import { searchOf } from '../../api.js';
import { Grid, GridCard } from '../../parts/grid.js';
import { Card, Choices, Figure, Figures, Page } from '../../parts/page.js';
import { Empty, Loaded } from '../../parts/states.js';
import { Notice } from '../../parts/status.js';
import { Cell, Count, RunLink, When } from '../../parts/values.js';
import { useQuery } from '../../use-query.js';
import { Preview } from './preview.js';
import { SchemaHistory, Versions } from './versions.js';

const TABS = [
  { title: 'Schema', tab: undefined, View: Schema },
  { title: 'Partitions', tab: 'partitions', View: Partitions },
  { title: 'Versions', tab: 'versions', View: Versions },
  { title: 'Preview', tab: 'preview', View: Preview },
];

export function TablePage({ name, tab }: { name: string; tab?: string }): VNode {
  const query = useQuery('table', { name });
  const current = TABS.find((each) => each.tab === tab) ?? TABS[0]!;
  const choices = TABS.map((each) => ({
    title: each.title,
    href: addressOf.table(name, each.tab),
    isCurrent: each === current,
  }));
  const links = (
    <>
      <a href={`/audit${searchOf({ table: name })}`}>Audit</a> ·{' '}
      <a href={`/dirty${searchOf({ table: name })}`}>Dirty rows</a>
    </>
  );
  return (
    <Page title={name} trail={[['Tables', '/tables']]} about={query.data && links}>
      <Loaded query={query}>
        {(table) => (
          <>
            {!table.isPublished && (
              <Notice tone="warn" title="The newest version is not yet published">
                <p>
                  Queries may see a part of the change until its run, or the table's next, has published it.
                </p>
              </Notice>
            )}
            <Figures>
              <Figure label="Rows" note={`in ${counted(table.columnCount, 'column')}`}>
                {formatCount(table.rowCount)}
              </Figure>
              <Figure label="Size" note={`in ${counted(table.fileCount, 'file')}`}>
                {formatBytes(table.sizeBytes)}
              </Figure>
              <Figure
                label="Partitions"
                note={table.partitionKeys.length > 0 && `by ${table.partitionKeys.join(', ')}`}
              >
                {table.partitionKeys.length > 0 ? formatCount(table.partitionCount) : 'None'}
              </Figure>
              <Figure label="Version" note={<When at={table.committedAt} />}>
                {table.version}
              </Figure>
            </Figures>
            <Choices look="tabs" label="Views of the table" choices={choices} />
            <current.View {...table} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Schema(table: TableView) {
  const { columns, hiddenColumns, watermarks } = table;
  return (
    <div class="halves">
      <Card title="Columns">
        <Grid
          label="Columns"
          rows={columns}
          columns={[
            {
              title: 'Name',
              look: 'main',
              cell: ({ name, isPartitionKey }) => (
                <>
                  {name} {isPartitionKey && <span class="count">partition key</span>}
                </>
              ),
            },
            { title: 'Type', cell: ({ type }) => <span class="mono muted">{type}</span> },
          ]}
        />
        {hiddenColumns.length > 0 && (
          <div class="card-foot">Masked or left out: {hiddenColumns.join(', ')}</div>
        )}
      </Card>
      <div class="stack">
        <SchemaHistory {...table} />
        {watermarks.length > 0 && (
          <GridCard
            label="Watermarks"
            about="Where the next incremental run begins"
            rows={watermarks}
            columns={[
              { title: 'Source', cell: ({ source }) => source },
              { title: 'Column', cell: ({ column }) => column },
              { title: 'Mark', look: 'main', cell: ({ mark }) => <Cell text={mark ?? null} /> },
            ]}
          />
        )}
      </div>
    </div>
  );
}

function Partitions({ name, partitionKeys, partitions, partitionCount }: TableView) {
  return (
    <Card>
      <Grid
        label="Partitions"
        rows={partitionKeys.length > 0 ? partitions : []}
        empty={
          <Empty
            title={partitionKeys.length > 0 ? 'No partition holds rows' : 'This table is not partitioned'}
          />
        }
        columns={[
          {
            title: 'Partition',
            look: 'main',
            cell: ({ path }) => (
              <a href={addressOf.table(name, 'preview') + searchOf({ partition: path })}>{path}</a>
            ),
          },
          {
            title: 'Rows',
            look: 'number',
            sizeOf: (each) => each.rowCount,
            cell: (each) => <Count of={each.rowCount} />,
          },
          {
            title: 'Files',
            look: 'number',
            isMinor: true,
            sizeOf: (each) => each.fileCount,
            cell: (each) => <Count of={each.fileCount} />,
          },
          {
            title: 'Size',
            look: 'number',
            sizeOf: (each) => each.sizeBytes,
            cell: (each) => formatBytes(each.sizeBytes),
          },
          {
            title: 'Last written by',
            isMinor: true,
            cell: ({ runId }) => runId && <RunLink runId={runId} />,
          },
        ]}
      />
      {partitionCount > partitions.length && (
        <div class="card-foot">
          These are the last {formatCount(partitions.length)} of {formatCount(partitionCount)}. The preview's
          filter reaches all.
        </div>
      )}
    </Card>
  );
}
