// What people have left in force: notes, standing permissions and opened hosts.

import { query, remove, url } from "../api.js";
import { keepFresh } from "../changes.js";
import { fill, h } from "../dom.js";
import { describePerson, describePlace, describeSession, moment } from "../format.js";
import { toSession } from "../links.js";
import { learnNames, learnPlaces, placeOfPerson } from "../names.js";
import { pager } from "../paging.js";
import { action, empty, heading, pill, section, table } from "../parts.js";

const COVERS = { program: "With any arguments", command: "Exactly this", call: "Exactly this", file: "Edits to it" };

export async function notes(root, _, signal) {
  root.append(heading("Notes", "What each chat has asked to have remembered. Every new thread there is told."));
  const list = root.appendChild(h("section.card"));
  const pages = pager("/api/notes", "notes");

  async function refresh() {
    const { notes } = await pages.read();
    await learnNames(notes.map((note) => note.session));
    fill(
      list,
      notes.length
        ? table(["Note", "Chat", "By", ""], notes.map(noteRow))
        : empty("There are no notes", "In a chat, “!remember TEXT” keeps one."),
      pages.moreButton(refresh),
    );
  }
  await keepFresh(signal, refresh);
}

function noteRow({ id, number, session, at, author, trusted, text }) {
  const discard = async () => confirm(`Remove note ${number}?`) && (await remove(url`/api/notes/${id}`));
  return [
    id,
    [h("p", { dir: "auto" }, text), h("small.muted", null, `Note ${number} `), !trusted && pill("untrusted")],
    h("a", { href: toSession(session) }, describeSession(session).title),
    [h("bdi", null, author), h("p.muted", null, moment(at))],
    h(".buttons", null, action(".small.danger", "remove", "Remove", discard)),
  ];
}

export async function permissions(root, _, signal) {
  root.append(heading("Permissions", "What people have allowed in chats, beyond what the config allows."));
  const lists = root.appendChild(h(".stack"));
  const [grantPages, hostPages] = [pager("/api/grants", "grants"), pager("/api/hosts", "hosts")];

  async function refresh() {
    const [{ grants }, { hosts }] = await Promise.all([grantPages.read(), hostPages.read()]);
    await learnPlaces([...grants, ...hosts].flatMap(({ place, owner }) => [place, owner && placeOfPerson(owner)]));
    fill(
      lists,
      section(
        "Allowed without asking",
        grants.length
          ? table(["What", "Where", "Asked by", "Since", ""], grants.map(grantRow))
          : empty("Nothing stands", "A request that someone allows for a whole thread shows here."),
        grantPages.moreButton(refresh),
      ),
      section(
        "Opened hosts",
        hosts.length
          ? table(["Host", "Where", "Since", ""], hosts.map(hostRow))
          : empty("No host has been opened", "An agent asks when its sandbox keeps it from one."),
        hostPages.moreButton(refresh),
      ),
    );
  }
  await keepFresh(signal, refresh);
}

function where({ agent, place }) {
  return [h("bdi", { title: place }, place ? describePlace(place) : "Everywhere"), h("p.muted", null, agent)];
}

const withdraw = (path) => h(".buttons", null, action(".small.danger", "withdraw", "Withdraw", () => remove(path)));

function grantRow({ granted_at: at, ...grant }) {
  const path = `/api/grants${query(grant)}`;
  return [
    path,
    [h("code", null, grant.subject), h("p.muted", null, COVERS[grant.kind])],
    where(grant),
    h("bdi", { title: grant.owner }, describePerson(grant.owner) || "An admin"),
    moment(at),
    withdraw(path),
  ];
}

function hostRow({ opened_at: at, ...opened }) {
  const path = `/api/hosts${query(opened)}`;
  return [path, h("code", null, opened.host), where(opened), moment(at), withdraw(path)];
}
