// Reads texts as Node apps do. `run` describes the input and the output.

function jsonc(text) {
  const errors = [];
  const meaning = require("jsonc-parser").parse(text, errors, { allowTrailingComma: true });
  return errors.length === 0 ? meaning : null;
}

const readers = { "node-dotenv": require("dotenv").parse, "npm-ini": require("ini").parse, jsonc };

function read(line) {
  try {
    return readers[process.argv[2]](Buffer.from(line, "base64").toString()) ?? null;
  } catch {
    return null;
  }
}

const lines = require("fs").readFileSync(0, "utf8").split("\n").slice(0, -1);
process.stdout.write(lines.map((line) => JSON.stringify(read(line)) + "\n").join(""));
