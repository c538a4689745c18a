import { render } from "preact";
import { App, SavedApp } from "./app";
import type { SavedHistory } from "./types";
import "./styles/base.css";
import "./styles/nodes.css";
import "./styles/problems.css";
import "./styles/timeline.css";

const saved = document.getElementById("history")?.textContent;
render(
  saved ? <SavedApp history={JSON.parse(saved) as SavedHistory} /> : <App />,
  document.getElementById("app") ?? document.body,
);
