// Opens a file in the speedscope app, and prints each function's name, self time and total time.

import path from "node:path";
import { pathToFileURL } from "node:url";
import { which, withPage } from "../report/browser.mjs";

const app = path.join(which("speedscope"), "../../dist/release/index.html");

await withPage(
  async (page) => {
    await page.goto(pathToFileURL(app).href);
    await page.setInputFiles("input[type=file]", process.argv[2]);
    await page.getByText("Sandwich").click();
    await page.locator("tr:has(td):visible").first().waitFor();
    const rows = await page
      .locator("tr:has(td):visible")
      .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
    console.log(JSON.stringify(rows.map(([total, own, name]) => [name, own, total, ""])));
  },
  { offline: true },
);
