// Lets the web page of DSH's 0.2.1rc2 wheel start. The wheel holds one package where the workspace controller
// cannot find it. So the controller's own row is disabled, and it is loaded here, once the package can be found.
import { registerHooks } from 'node:module'

const MISPLACED = '@deepseek-ai/dsh-host-directory-picker'

registerHooks({
  resolve(specifier, context, next) {
    try {
      return next(specifier, context)
    } catch (error) {
      if (specifier !== MISPLACED) throw error
      const parentURL = context.parentURL.replace(/dsh-web-app\/.*/, 'dsh-host-directory-picker-browse/lib/index.js')
      return next(specifier, { ...context, parentURL })
    }
  },
})

export function apply(ctx) {
  ctx.inject(['loader', 'webServer'], async (scope) => {
    await scope.loader.create({ name: '@deepseek-ai/dsh-api-workspace-controller' })
  })
}
