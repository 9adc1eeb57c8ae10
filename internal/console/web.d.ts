// The types that the pages share. Those of the API's JSON are in api.d.ts.

/** What can be drawn. Null, undefined and false show nothing. */
type Content = import('./web/lib/dom.js').Description | string | number | false | null | undefined | Content[];

/** An element's attributes, its on... handlers and its --custom properties. */
interface Props {
  [name: string]: string | number | boolean | null | undefined | ((event: never) => unknown);
}

type Tone = 'good' | 'warning' | 'bad';
type Query = Record<string, string | number | undefined>;
type Page = import('./web/lib/page.js').Page;
type Resource<T> = import('./web/lib/page.js').Resource<T>;

/** A page starts what it watches, and returns the function that draws it. */
type PageMaker = (page: Page, ...names: string[]) => () => Content;

interface Answer<T> {
  data: T;
  /** The servers whose part data lacks. */
  problems: api.Problem[];
  /** Set if nothing answers, so that data is what was last known. */
  old?: { at: number; because: string };
}

interface Column<Row> {
  title: Content;
  cell(row: Row): Content;
  sort?(row: Row): string | number;
  numeric?: boolean;
  class?: string;
}

/** The values of a form, by the names of its fields. */
type Fields = Record<string, string>;
