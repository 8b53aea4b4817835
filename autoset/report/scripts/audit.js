// An audit is a list of claims from a random sample, each with how many were `skipped` just before it.

/** An audit of an earlier build that the given marks do not hold in full. */
let draftedAudit = null;
const ENOUGH_TO_REPLACE = 20;

const earlierAudit = () => (draftedAudit ?? data.marks.filter((mark) => mark.audit)).filter(verdict);

/**
 * It reaches as far into the sample as the user has worked. Marks beyond that were made on class pages, where
 * people pick out errors, and would bias it.
 */
function ownAudit() {
  const last = sample.findLastIndex((image) => changes.get(keyOf(image))?.auditOf === data.build);
  const claims = [];
  let skipped = 0;
  for (const { image_id, label } of sample.slice(0, last + 1)) {
    const isJudged = verdict({ image_id, label });
    if (isJudged) claims.push({ image_id, label, skipped });
    skipped = isJudged ? 0 : skipped + 1;
  }
  return claims;
}

/** A file holds one audit, since two builds' labels cannot be pooled. A few clicks must not wipe it out. */
function standingAudit() {
  const [claims, earlier] = [ownAudit(), earlierAudit()];
  const isOwn = claims.length >= Math.min(earlier.length, ENOUGH_TO_REPLACE);
  return { claims: isOwn ? claims : earlier, isOwn };
}

/** The share of claims that are right, with Wilson's 95% interval, which holds up near 100%. */
function measure(claims) {
  const [count, right, z] = [
    claims.length,
    claims.filter((claim) => verdict(claim) === "right").length,
    1.959964,
  ];
  if (!count) return { share: "–", interval: "mark the audit sample", warning: "" };
  const centre = (right + z ** 2 / 2) / (count + z ** 2);
  const reach = (z * Math.sqrt((right * (count - right)) / count + z ** 2 / 4)) / (count + z ** 2);
  const [low, high] = [percent(Math.max(centre - reach, 0)), percent(centre + reach)];
  const skipped = claims.reduce((sum, claim) => sum + claim.skipped, 0);
  return {
    share: percent(right / count),
    interval: `${right} of ${count} right, 95% interval ${low} to ${high}`,
    warning: skipped ? `${skipped} skipped: leaving out hard images biases this` : "",
  };
}

function refreshAudit() {
  const [own, { claims, isOwn }] = [ownAudit(), standingAudit()];
  const scores = [
    ["#overview-view", claims, isOwn ? "measured precision" : "measured precision of an earlier build"],
    ["#audit-view", own, "measured precision"],
  ];
  for (const [view, audited, title] of scores) {
    const { share, interval, warning } = measure(audited);
    write(`${view} .measured`, share);
    write(`${view} .interval`, `${title}: ${interval}`);
    write(`${view} .skipped`, warning);
  }
  const earlier = earlierAudit();
  const { share, interval, warning } = measure(earlier);
  const kept = `Saved files keep that audit until this one has ${Math.min(earlier.length, ENOUGH_TO_REPLACE)}.`;
  const told = `An earlier build measured ${share} (${interval}${warning && `; ${warning}`}). ${isOwn ? "" : kept}`;
  write("#earlier", earlier.length ? told : "");
  write("#audit-count", `${own.length} / ${sample.length}`);
}

function showAudit() {
  // Only the label, so as not to lead.
  const cards = sample.map((image) => card(image, image.label, { caption: [image.label], inAudit: true }));
  one("#audit-view .gallery").replaceChildren(...cards);
}
