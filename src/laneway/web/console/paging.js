// A list that comes in pages. It is read again from the top at each change, so none goes stale.

import { get } from "./api.js";
import { action } from "./parts.js";

const LARGEST_PAGE = 100;

/** `field` names the list in each of the gateway's pages. `step` items are added at a time. */
export function pager(path, field, step = 50) {
  let [wanted, next] = [step, null];
  return {
    /** The first page, with the items of all that have been asked for. */
    async read(values) {
      const limit = (have) => Math.min(LARGEST_PAGE, wanted - have);
      const all = await get(path, { ...values, limit: limit(0) });
      while (all.next && all[field].length < wanted) {
        const page = await get(path, { ...values, after: all.next, limit: limit(all[field].length) });
        all[field].push(...page[field]);
        all.next = page.next;
      }
      next = all.next;
      return all;
    },
    reset: () => (wanted = step),
    moreButton: (refresh) =>
      next &&
      action(".quiet", "more", "Show more", async () => {
        wanted += step;
        await refresh();
      }),
  };
}
