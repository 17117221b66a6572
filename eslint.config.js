import { dirname, relative, resolve } from 'node:path';
import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** What each folder may import from the project, besides itself. Folders not listed may import anything. */
const MAY_IMPORT = {
  'shared/': [],
  'functions/': ['shared/'],
  'cli/': ['shared/'],
  'dashboard/': ['shared/', 'cli/ui/'],
  'infra/': [
    'shared/job/',
    'shared/aws/jobs.js',
    'shared/aws/names.js',
    'shared/aws/settings.js',
    'shared/contracts/',
    'shared/base/',
    'shared/engine/run/cost.js',
  ],
};
const CDK_PACKAGE = /^(aws-cdk|aws-cdk-lib|@aws-cdk|constructs|cdk-nag)(\/|$)/;

const fromRoot = (path) => relative(import.meta.dirname, path).replaceAll('\\', '/');

// `no-restricted-imports` matches the text of a path, not where it leads, and passes over `import()`.
const layers = {
  create(context) {
    const folder = `${fromRoot(context.filename).split('/')[0]}/`;
    if (!(folder in MAY_IMPORT)) return {};
    const allowed = [folder, ...MAY_IMPORT[folder], 'package.json'];

    function check({ source }) {
      const name = source?.value;
      if (typeof name !== 'string') return;
      if (name.startsWith('.')) {
        const target = fromRoot(resolve(dirname(context.filename), name));
        if (allowed.some((prefix) => target.startsWith(prefix))) return;
        context.report({ node: source, message: `${folder} may import only ${allowed.join(', ')}.` });
      } else if (folder !== 'infra/' && CDK_PACKAGE.test(name)) {
        context.report({ node: source, message: `${folder} may not import the CDK.` });
      }
    }
    return { 'ImportDeclaration, ImportExpression, ExportAllDeclaration, ExportNamedDeclaration': check };
  },
};

export default defineConfig(
  globalIgnores(['dist/', '**/cdk.out/', 'coverage/']),
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    files: ['{shared,cli,functions,infra,demo,bench,scripts}/**/*.ts', 'dashboard/**/*.{ts,tsx}'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    plugins: { sailfan: { rules: { layers } } },
    rules: {
      'sailfan/layers': 'error',
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
      '@typescript-eslint/return-await': ['error', 'error-handling-correctness-only'],
      // `async` with no `await` is how a method that needs no I/O meets an asynchronous interface.
      '@typescript-eslint/require-await': 'off',
    },
  },
  {
    rules: {
      eqeqeq: ['error', 'smart'],
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  {
    files: ['test/**'],
    rules: { '@typescript-eslint/no-explicit-any': 'off' },
  },
  {
    // Plain scripts use Node's globals, which this rule does not know.
    files: ['**/*.{js,mjs,cjs}'],
    rules: { 'no-undef': 'off' },
  },
);
