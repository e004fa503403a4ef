"""Programs that run inside a pod, beneath those of `sandbox.guest` and on the same terms.

    host == exec ==> door --> porter --> spawner, in `keeper`: the keeper and the relays
                                     `-> spawner, in `code`: all processes of the code's user

Kubernetes cannot choose the user of an exec, confine it, or tell when one was cut. So there is one
exec, into the keeper's container, and these programs do the rest.
"""
