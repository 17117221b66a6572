import * as z from 'zod/mini';
import { classesOf, type Connector, type ConnectorClass, type Named } from '../connector.js';
import { TEMPLATE } from './columns.js';
import { COMMON, TRANSFORM } from './common.js';
import { outlineOf } from './file.js';
import { descriptions, NUMBER_IN_QUOTES, oneOrMany, type Section } from './values.js';

type JsonSchema = z.core.JSONSchema.BaseSchema;

/** The content of job.schema.json, which editors use to complete and check job files. */
export function jobJsonSchema(connectors: readonly Connector[]): JsonSchema {
  const readers = classesOf(connectors, 'reader');
  const writers = classesOf(connectors, 'writer');
  const classes: Named<ConnectorClass>[] = [...readers, ...writers];
  const sections: readonly Section[] = [COMMON, ...classes.map(({ section }) => section)];
  const anyOf = (some: readonly ConnectorClass[]) =>
    oneOrMany(z.union([...new Set(some.map(({ section }) => section.schema))]));
  const outline = outlineOf({
    common: COMMON.schema,
    reader: anyOf(readers),
    writer: anyOf(writers),
    transform: oneOrMany(TRANSFORM.schema),
    template: TEMPLATE.schema,
  });

  const schema = z.toJSONSchema(outline, {
    target: 'draft-7',
    metadata: descriptions,
    reused: 'ref',
    override({ zodSchema, jsonSchema }) {
      allowQuotes(jsonSchema);
      if (!(zodSchema instanceof z.ZodMiniObject)) return;
      const unusedKeys = sections.find((section) => section.schema === zodSchema)?.unusedKeys;
      jsonSchema.patternProperties = {
        [`^(${Object.keys(jsonSchema.properties!).join('|').replace('$', '\\$')})\\.`]: {},
        ...(unusedKeys && {
          [unusedKeys.source.replace(/\$$/, '(\\.|$)')]: {
            description: 'Accepted from BitSail files, with no effect.',
          },
        }),
      };
      const named = classes.filter(({ section }) => section.schema === zodSchema);
      if (named.length === 0) return;
      jsonSchema.properties!.class = {
        description: "The connector, by its short name or BitSail's.",
        enum: named.flatMap(({ kind, aliases }) => [kind, ...aliases]),
      };
    },
  });
  return { title: 'sailfan job file', allowComments: true, allowTrailingCommas: true, ...schema };
}

function allowQuotes(schema: JsonSchema): void {
  if (schema.type === 'boolean') {
    Object.assign(schema, { type: ['boolean', 'string'], pattern: '^(true|false)$' });
  } else if (schema.type === 'integer' || schema.type === 'number') {
    Object.assign(schema, { type: [schema.type, 'string'], pattern: NUMBER_IN_QUOTES.source });
  }
}
