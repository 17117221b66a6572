export type { SailfanProps } from './props.js';
export { Sailfan } from './sailfan.js';
