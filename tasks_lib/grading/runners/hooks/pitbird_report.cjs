// Loaded into each Node process of a test command. It asks jest or vitest for a report, and leaves the rest alone.
const runner = /\/(jest|vitest)(\.[cm]?js)?$|react-scripts\/scripts\/test\.js$/.exec(process.argv[1] || "");
if (runner && process.env.PITBIRD_NODE) {
  const { reports, files } = JSON.parse(process.env.PITBIRD_NODE);
  delete process.env.PITBIRD_NODE; // a test may start a runner of its own
  const report = `${reports}/node-${process.pid}.json`;
  const vitest = ["--reporter=default", "--reporter=json", `--outputFile.json=${report}`];
  process.argv.push(...(runner[1] === "vitest" ? vitest : ["--json", `--outputFile=${report}`]), ...files);
}
