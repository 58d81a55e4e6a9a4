// Where any conversation would go, and why.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { describeSession, PLATFORMS } from "../format.js";
import { learnNames } from "../names.js";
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

  const find = (q) => get("/api/names", { platform: platform.value, account: account.value.trim(), q });

  /** A field that offers the ids of the `people` or the `chats` whose names fit what is typed. */
  function named(name, kind, props) {
    const options = h("datalist", { id: kind });
    const offer = async ({ target }) => {
      const found = account.value.trim() ? (await find(target.value))[kind] : [];
      options.replaceChildren(...found.map((one) => h("option", { value: one.id }, one.name)));
    };
    const oninput = (event) => offer(event).catch(console.warn);
    return [input(name, { list: kind, autocomplete: "off", oninput, onfocus: oninput, ...props }), options];
  }

  /** Anyone can take any name, so one stands for an id only if it is nobody else's. */
  async function idOf(typed, kind) {
    const bare = (name) => name.replace(/^[#@]/, "").toLowerCase();
    const same = typed ? (await find(typed))[kind].filter((one) => bare(one.name) === bare(typed)) : [];
    if (same.length > 1) throw new Error(`Several are called ${typed}. Give an id: ${same.map((one) => one.id).join(", ")}.`);
    return same[0]?.id ?? typed;
  }

  async function explain(values) {
    result.replaceChildren();
    const [peer, chat] = await Promise.all([idOf(values.peer, "people"), idOf(values.chat, "chats")]);
    const found = await get("/api/route", { ...values, peer, chat });
    await learnNames([found.session]);
    const key = (text) => h("code", null, text);
    const title = (name) => name === "session" && [h("bdi", null, describeSession(found.session).title), " "];
    const reasons = Object.entries(found.why).map(([name, why]) => [name, [title(name), key(found[name])], why]);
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
      field("Sender", named("peer", "people", { required: true, placeholder: "A name or an id" })),
      field("Channel", named("chat", "chats", { placeholder: "Empty for a direct message" })),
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
