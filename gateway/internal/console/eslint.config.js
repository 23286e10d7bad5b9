"use strict";

module.exports = [
  require("@eslint/js").configs.recommended,
  { files: ["eslint.config.js"], languageOptions: { sourceType: "commonjs" } },
  // tsc knows the browser's globals, and reports a name that is not defined.
  { files: ["static/*.js"], rules: { "no-undef": "off" } },
];
