#!/usr/bin/env node
const { QUICK_COMMANDS, compile } = require("./quick.js");

const name = process.argv[2];
if (QUICK_COMMANDS.includes(name)) compile(name).script.runInThisContext()(require);
else import("../dist/main.js");
