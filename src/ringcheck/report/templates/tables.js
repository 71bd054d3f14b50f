// Sorting and filtering. Text goes into the page as text nodes, never as markup.
"use strict";
{
  const UNITS = { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 };
  const STATUSES = ["crashed", "timed_out", "failed", "not_run", "flaky", "unexpected_pass",
    "known_failure", "skipped", "passed"];
  const FIRST_ROWS = 25, MORE_ROWS = 500, LEAST_TO_FILTER = 8;

  // Unknown figures come last, whichever way the column runs.
  const ordering = (key, sign) => (a, b) => {
    const x = key(a), y = key(b);
    if (x === null || y === null) return (x === null) - (y === null);
    return sign * (x < y ? -1 : x > y ? 1 : 0);
  };

  const valueOf = (text) => {
    const figure = /^([+-]?[\d,]*\.?\d+)(?:%| (\w*B))?(?: |$)/.exec(text);
    if (figure) return Number(figure[1].replaceAll(",", "")) * (UNITS[figure[2]] ?? 1);
    return text === "-" ? null : text;
  };

  // All the words, in any order, as in server/search.py. A number does not match inside another.
  const matcher = (query) => {
    const patterns = query.toLowerCase().split(/\s+/).map(
      (word) => new RegExp((/^\d/.test(word) ? "(?<!\\d)" : "") + word.replace(/\W/g, "\\$&")));
    return (text) => patterns.every((pattern) => pattern.test(text));
  };

  const noMatch = (query) => (query.trim() ? `Nothing matches “${query.trim()}”.` : "Nothing matches.");

  function onSort(table, sort) {
    const heads = [...table.tHead.lastElementChild.cells];
    heads.forEach((head, column) => {
      head.tabIndex = 0;
      head.onkeydown = (event) => event.key === "Enter" && head.click();
      head.onclick = () => {
        const ascending = head.ariaSort !== "ascending";
        for (const other of heads) other.ariaSort = null;
        head.ariaSort = ascending ? "ascending" : "descending";
        sort(column, ascending ? 1 : -1);
      };
    });
  }

  for (const table of document.querySelectorAll("table.sortable")) {
    const body = table.tBodies[0];
    onSort(table, (column, sign) => {
      const keyed = [...body.rows].map((row) => [valueOf(row.cells[column].textContent.trim()), row]);
      for (const [, row] of keyed.sort(ordering((pair) => pair[0], sign))) body.append(row);
    });
    if (table.matches(".filterable") && body.rows.length >= LEAST_TO_FILTER) {
      const input = Object.assign(document.createElement("input"), {
        type: "search", placeholder: "Filter", ariaLabel: "Filter the table",
      });
      const note = Object.assign(document.createElement("p"), { className: "dim", role: "status" });
      input.oninput = () => {
        const matches = matcher(input.value);
        for (const row of body.rows) {
          row.hidden = !matches([...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
        }
        note.textContent = [...body.rows].every((row) => row.hidden) ? noMatch(input.value) : "";
      };
      table.parentElement.before(input);
      table.parentElement.after(note);
    }
  }

  // There may be 50,000 cases, so they stay data and only those in view become rows.
  const data = document.getElementById("case-rows");
  if (data) {
    const table = document.getElementById("case-table");
    const more = document.getElementById("more-cases");
    const input = document.querySelector("#cases input");
    const buttons = [...document.querySelectorAll("#cases [data-status]")];
    const keyOf = (column) => (column ? (row) => row[column] : (row) => STATUSES.indexOf(row[0]));
    const cases = JSON.parse(data.textContent).sort(ordering(keyOf(0), 1));
    for (const row of cases) row.text = [row[0], row[1], row[2], row[4]].join(" ").toLowerCase();

    const show = (most = FIRST_ROWS) => {
      const matches = matcher(input.value);
      const statuses = buttons.filter((b) => b.ariaPressed === "true").map((b) => b.dataset.status);
      const found = cases.filter(
        (row) => (!statuses.length || statuses.includes(row[0])) && matches(row.text));
      const body = document.createElement("tbody");
      for (const [status, id, suite, seconds, reason] of found.slice(0, most)) {
        const row = Object.assign(body.insertRow(), { className: status });
        for (const text of [status.replace("_", " "), id, suite, seconds?.toFixed(3) ?? "-", reason]) {
          row.insertCell().textContent = text;
        }
      }
      table.tBodies[0].replaceWith(body);
      const count = `${body.rows.length.toLocaleString("en")} of ${found.length.toLocaleString("en")} shown`;
      document.getElementById("case-count").textContent =
        !found.length ? noMatch(input.value) : body.rows.length < cases.length ? count : "";
      more.hidden = found.length <= most;
      more.onclick = () => show(most + MORE_ROWS);
    };

    onSort(table, (column, sign) => {
      cases.sort(ordering(keyOf(column), sign));
      show();
    });
    input.oninput = () => show();
    for (const button of buttons) {
      button.onclick = () => {
        button.ariaPressed = String(button.ariaPressed !== "true");
        show();
      };
    }
    show();
  }
}
