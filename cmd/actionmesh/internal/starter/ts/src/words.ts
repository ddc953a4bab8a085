import { action } from "actionmesh";
import { z } from "zod";

export const words = action(
  "words",
  { description: "Streams the words of a text.", input: z.object({ text: z.string() }), output: z.string() },
  async function* ({ text }) {
    yield* text.split(" ");
  },
);
