// Conveniences only: every page works without this file.
"use strict";

const root = document.documentElement;
const ROW = "main a.row";
const FIELD = "input:not([type=hidden]), select, textarea";

// Before the first paint, so that the other theme never flashes.
root.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = wanted === system ? "" : wanted;
  localStorage.setItem("theme", root.dataset.theme);
}

/** @param {string} selector @param {ParentNode} within */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

/** @param {number} by */
function moveRow(by) {
  const rows = all(ROW);
  const at = rows.findIndex((row) => row === document.activeElement);
  rows[Math.max(0, Math.min(rows.length - 1, at + by))]?.focus();
}

let lastKey = "";
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof HTMLElement && event.target.matches(FIELD)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const afterG = lastKey === "g";
  lastKey = event.key;
  if (afterG) all("nav a[data-key]").find((link) => link.dataset.key === event.key)?.click();
  else if (event.key === "j") moveRow(1);
  else if (event.key === "k") moveRow(-1);
  else if (event.key === "/") all(`main :is(${FIELD})`).find((field) => field.checkVisibility())?.focus();
  else if (event.key === "?") document.getElementById("keys")?.togglePopover();
  else return;
  event.preventDefault();
});

addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  if (target.closest("[data-theme-switch]")) return switchTheme();
  if (target.closest("[data-back]")) return history.back();
  const row = target.closest("tr");
  if (row && !target.closest("a, form, details") && getSelection()?.isCollapsed) all(ROW, row)[0]?.click();
});

addEventListener("mouseover", ({ target }) => {
  if (target instanceof HTMLTimeElement && !target.title) {
    const local = new Date(target.dateTime).toLocaleString(undefined, { timeZoneName: "short" });
    target.title = `${local}\n${target.dateTime}`;
  }
});

function isBusy() {
  return document.hidden || document.querySelector(`:is(${FIELD}):focus, details[open], :popover-open, #refused`);
}

/** Adds the new cards at the end, and dims those that have gone. Nothing that can be clicked moves.
 * @param {HTMLElement} region @param {HTMLElement} fresh */
function addCards(region, fresh) {
  for (const card of all("article", region)) card.inert = !fresh.ownerDocument.getElementById(card.id);
  const added = all("article", fresh).filter((card) => !document.getElementById(card.id));
  if (added.length > 0) region.querySelector(".empty")?.remove();
  region.append(...added);
}

/** Brings one part of the page up to date. Unlike `fetch`, this parses its answer under the page's policy.
 * @param {HTMLElement} region */
function refresh(region) {
  if (document.hidden || !region.dataset.live) return;
  const request = new XMLHttpRequest();
  request.open("GET", location.href);
  request.responseType = "document";
  request.addEventListener("load", () => {
    const fresh = request.responseXML?.getElementById(region.id);
    if (!fresh) return;
    if (region.dataset.live === "add") return addCards(region, fresh);
    if (region.querySelector("tr:hover, a:hover")) return;
    region.dataset.live = fresh.dataset.live ?? "";
    region.replaceChildren(...fresh.childNodes);
  });
  request.send();
}

addEventListener("DOMContentLoaded", () => {
  for (const form of document.querySelectorAll("form.filters")) {
    // An address to share holds only the filters that are set.
    form.addEventListener("formdata", (event) => {
      if (!(event instanceof FormDataEvent)) return;
      for (const [name, value] of Array.from(event.formData)) if (value === "") event.formData.delete(name);
    });
  }
  for (const region of all("[data-live]")) setInterval(() => refresh(region), 3000);
  const seconds = Number(all("[data-reload]")[0]?.dataset.reload);
  if (seconds) setInterval(() => isBusy() || location.reload(), seconds * 1000);
});
