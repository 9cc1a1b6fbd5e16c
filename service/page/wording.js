// Values, as people read them.

export function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** 75 seconds are "1:15", and 3,675 are "1:01:15". */
export function clock(seconds) {
  const padded = (number) => String(Math.floor(number)).padStart(2, "0");
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(seconds % 60)}`;
}

export function readable(value) {
  if (Array.isArray(value)) return value.map(readable).join(", ");
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  return value === "" ? "(none)" : String(value);
}

const OPERATORS = new Map([
  ["in", ""],
  ["eq", ""],
  ["gte", "from"],
  ["lte", "up to"],
]);

/** One field's part of a filter, whether the panel made it or a link brought it. */
export function describeCondition(field, condition) {
  const isBare = typeof condition !== "object" || condition === null || Array.isArray(condition);
  const parts = Object.entries(isBare ? { eq: condition } : condition).map(([operator, operand]) =>
    `${OPERATORS.get(operator) ?? operator} ${readable(operand)}`.trim(),
  );
  return `${field}: ${parts.join(" ")}`;
}
