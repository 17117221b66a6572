import type { VNode } from 'preact';
import { someOf } from '../../shared/base/wording.js';
import { addressOf, useSearch } from '../addresses.js';
import type { Reply } from '../api.js';
import { GridCard, type GridColumn } from '../parts/grid.js';
import { Page } from '../parts/page.js';
import { isFound, SearchBox } from '../parts/search-box.js';
import { Empty, Loaded } from '../parts/states.js';
import { NameLink, NONE, When } from '../parts/values.js';
import { useQuery } from '../use-query.js';

type Listing = Reply<'files'>['jobs'][number];

const nameColumn = (title: string, addressOfName: (name: string) => string): GridColumn<Listing> => ({
  title,
  look: 'main',
  cell: ({ name }) => <NameLink name={name} to={addressOfName} />,
});

const VERSION_COLUMNS: GridColumn<Listing>[] = [
  { title: 'Current version', isMinor: true, cell: ({ version }) => <span class="mono">{version}</span> },
  {
    title: 'Versions',
    look: 'number',
    sizeOf: ({ versionCount }) => versionCount,
    cell: ({ versionCount }) => versionCount,
  },
  {
    title: 'First ran',
    look: 'number',
    cell: ({ firstRunAt }) => (firstRunAt ? <When at={firstRunAt} /> : 'not yet'),
  },
];

export function FilesPage(): VNode {
  const { q } = useSearch().search;
  const query = useQuery('files', {});
  const found = (listings: Listing[]) => listings.filter(({ name }) => isFound(name, q));
  const empty = (title: string, hint: string) =>
    q ? <Empty title="None matches" /> : <Empty title={title}>{hint}</Empty>;
  return (
    <Page
      title="Files"
      about="Job files and field templates, in every version that has run."
      actions={<SearchBox label="Find a file" />}
    >
      <Loaded query={query}>
        {({ jobs, templates }) => (
          <>
            <GridCard
              label="Job files"
              rows={found(jobs)}
              columns={[nameColumn('Job', addressOf.jobFile), ...VERSION_COLUMNS]}
              empty={empty('No job files', 'A version is kept when it first runs.')}
            />
            <GridCard
              label="Field templates"
              rows={found(templates)}
              columns={[
                nameColumn('Template', addressOf.template),
                { title: 'In jobs', isMinor: true, cell: ({ usedBy }) => someOf(usedBy, 3) || NONE },
                ...VERSION_COLUMNS,
              ]}
              empty={empty(
                'No templates',
                'A template is a named set of columns and column rules that jobs share.',
              )}
            />
          </>
        )}
      </Loaded>
    </Page>
  );
}
