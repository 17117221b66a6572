// One Lambda execution environment: it loads a handler, and then takes one event at a time from its parent.
import { pathToFileURL } from 'node:url';

process.on('disconnect', () => process.exit());
const loaded = import(pathToFileURL(process.argv[2]));

process.on('message', async ({ event, timeoutMs }) => {
  const endMs = Date.now() + timeoutMs;
  const context = {
    functionName: process.env.AWS_LAMBDA_FUNCTION_NAME,
    getRemainingTimeInMillis: () => endMs - Date.now(),
  };
  let reply;
  try {
    reply = { result: await (await loaded).handler(event, context) };
  } catch (error) {
    reply = { error: { errorType: error.name, errorMessage: error.message, trace: error.stack.split('\n') } };
  }
  process.stdout.write('', () => process.send(reply));
});
