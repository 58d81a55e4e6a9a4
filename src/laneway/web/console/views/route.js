// Where any conversation would go, and why.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { PLATFORMS } from "../format.js";
import { choice, facts, field, form, heading } from "../parts.js";

export async function route(root) {
  const { accounts } = await get("/api/status");
  const result = h("div", { role: "status" });
  const input = (name, props) => h("input", { name, maxlength: 255, autocapitalize: "off", ...props });
  const platform = choice("platform", Object.entries(PLATFORMS));
  const account = input("account", { list: "accounts", required: true, onchange: followAccount });

  function followAccount() {
    platform.value = accounts.find(({ name }) => name === account.value)?.platform ?? platform.value;
  }

  async function explain(values) {
    result.replaceChildren();
    const found = await get("/api/route", values);
    const key = (text) => h("code", null, text);
    const reasons = Object.entries(found.why).map(([name, why]) => [name, key(found[name]), why]);
    const others = found.also.map(({ agent, session, lane }) => ["also", key(agent), session, lane]);
    fill(result, facts([...reasons, ...others]));
  }

  account.value = accounts[0]?.name ?? "";
  followAccount();
  root.append(
    heading("Routes", "Describe a message, and see which agent, history and queue it would get."),
    form(
      ".card.fields",
      explain,
      field("Platform", platform),
      field("Account", account),
      field("Sender", input("peer", { required: true, placeholder: "Their id" })),
      field("Channel", input("chat", { placeholder: "Empty for a direct message" })),
      field("Thread", input("thread", { placeholder: "Empty for the top level" })),
      field("Category", input("category", { placeholder: "Discord only" })),
      h("datalist", { id: "accounts" }, accounts.map(({ name }) => h("option", { value: name }))),
      h(
        ".buttons.wide",
        null,
        h("button.primary", null, "Explain"),
        h("label", null, h("input", { type: "checkbox", name: "private" }), " The thread is private"),
      ),
    ),
    result,
  );
}
