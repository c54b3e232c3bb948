// Posts each job to a URL, with batching on. Takes the package's folder, a database, the URL, and
// "install", "drain" or "follow".
import http from "node:http";
import { createRequire } from "node:module";

const [folder, connectionString, url, mode] = process.argv.slice(2);
const { Logger, run, runMigrations } = createRequire(`${folder}/`)("graphile-worker");
const agent = new http.Agent({ keepAlive: true });
const post = (payload) =>
  new Promise((resolve, reject) => {
    const request = http.request(url, { method: "POST", agent }, (answer) => answer.resume().on("end", resolve));
    request.on("error", reject).end(JSON.stringify(payload));
  });

if (mode === "install") {
  await runMigrations({ connectionString });
} else {
  const worker = { localQueue: { size: 500 }, completeJobBatchDelay: 50, failJobBatchDelay: 50, concurrentJobs: 32 };
  const logger = new Logger(() => () => {});
  const runner = await run({ connectionString, logger, taskList: { post }, preset: { worker } });
  let left = Number(process.env.JOBS);
  runner.events.on("job:success", () => --left === 0 && runner.stop().then(() => process.exit()));
  console.error("following");
}
