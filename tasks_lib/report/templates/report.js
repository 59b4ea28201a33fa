"use strict";
// Text from users and models is only ever given to text nodes.
const byId = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const node = Object.assign(document.createElement(tag), properties);
  children.forEach((child) => node.append(child));
  return node;
};

const theme = byId("theme");
theme.checked = matchMedia("(prefers-color-scheme: dark)").matches;
theme.onchange = () => (document.documentElement.style.colorScheme = theme.checked ? "dark" : "light");

const data = JSON.parse(byId("data").textContent);
